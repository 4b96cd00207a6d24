"""Many runs: the plan, what each job needs, progress and publishing."""
