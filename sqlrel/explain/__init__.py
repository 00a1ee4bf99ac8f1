"""Says why a model scores as it does: reasons, evidence rows and summary rules."""
