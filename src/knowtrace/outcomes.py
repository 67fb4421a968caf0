"""The codes for what a row can be: a wrong or right answer, a study event, or a question."""

WRONG, RIGHT, STUDY, QUESTION = 0, 1, -1, 2
