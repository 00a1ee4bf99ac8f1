"""What the work under way may spend: threads, memory and time. Whoever starts it sets the budget."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    threads: int = 1
    memory: int = 2**32  # bytes for arrays, beside what the engine uses
