"""What the models are called on the command line and in model files. Imports nothing heavy."""

# name: (module, class, the options that the name stands for)
MODELS: dict[str, tuple[str, str, dict[str, object]]] = {
    "bkt": ("bkt", "BKT", {}),
    "bkt-individual": ("bkt", "BKT", {"per_learner": True}),
}
MODEL_NAMES = tuple(MODELS)
DEFAULT_MODEL = "bkt"
