"""Results to sentences, JSON, figures and the page. It computes nothing."""

from . import findings, judgements, label_sentences, sentences  # noqa: F401 (they register wording)
