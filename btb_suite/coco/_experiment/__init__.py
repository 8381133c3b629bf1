"""The suite, problem and observer, with the interface of cocoex."""
