"""Recipes, networks and the one training loop."""
