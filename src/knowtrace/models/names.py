"""What the models are called, and the defaults that the command line shows. Imports nothing heavy."""

# name: (module, class, the options that the name stands for)
MODELS: dict[str, tuple[str, str, dict[str, object]]] = {
    "bkt": ("bkt", "BKT", {}),
    "bkt-individual": ("bkt", "BKT", {"per_learner": True}),
    "irt": ("irt", "IRT", {}),
    "irt-laplace": ("irt", "IRT", {"difficulty": "laplace"}),
    "irt-bkt-laplace": ("irt_bkt", "IRTBKT", {"difficulty": "laplace"}),
    "irt-bkt": ("irt_bkt", "IRTBKT", {}),
}
MODEL_NAMES = tuple(MODELS)
DEFAULT_MODEL = "irt-bkt"
MASTERY_THRESHOLD = 0.95
MIN_ANSWERS = 3
