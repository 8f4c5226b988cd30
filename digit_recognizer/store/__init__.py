"""Run folders. docs/architecture.md describes their format."""
