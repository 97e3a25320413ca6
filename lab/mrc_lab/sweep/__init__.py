"""Many runs of related scenarios, in parallel, with their results side by side."""
