"""The best evidence for a question: gather candidates, measure named signals, add them up."""
