"""Scenarios: users' tests of their own agent, which `crosstalk test` and `crosstalk.ScenarioRunner` run."""
