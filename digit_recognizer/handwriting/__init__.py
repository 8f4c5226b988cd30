"""From photos and drawings to the images that a run was trained on, and their labels."""
