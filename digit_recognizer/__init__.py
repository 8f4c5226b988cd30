"""From Kaggle's train.csv to an honest submission."""
