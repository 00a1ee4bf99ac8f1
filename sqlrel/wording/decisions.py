"""A classifier's threshold in English."""


def describe_threshold(label: object, threshold: float) -> str:
    return f"{label} is predicted where its probability is at least {threshold:.10g}."
