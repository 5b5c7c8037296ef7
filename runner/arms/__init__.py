"""Arms: what decides a case, and the gate that it passes."""
