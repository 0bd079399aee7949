"""How well `tune` searches: on a GPU against a sweep, and by replay of that sweep against Optuna."""
