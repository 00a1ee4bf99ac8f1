"""The scikit-learn face: connect, Task, the estimators and load."""
