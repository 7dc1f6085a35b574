"""Run across separate sites on Flower. It needs the `flower` extra; see docs/deployment.md."""
