"""Run folders. docs/run-folder.md describes their format."""
