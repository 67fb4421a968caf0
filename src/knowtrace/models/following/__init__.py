"""Following one learner from answer to answer, under any model."""
