"""Results to sentences, JSON, figures and the page. It computes nothing."""

from . import findings, judgements, label_sentences, runs, sentences  # noqa: F401 (for wording)
