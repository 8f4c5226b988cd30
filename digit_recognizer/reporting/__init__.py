"""Results as sentences, figures and pages."""
