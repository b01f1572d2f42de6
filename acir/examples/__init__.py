"""The model that ships with acir."""

from pathlib import Path


def example_path() -> Path:
    """A small BIF network that diagnoses a car that will not start. Its probabilities are invented."""
    return Path(__file__).with_name("car.bif")
