"""The engines that run a fabric: choosing one, running a scenario on it, and what they share."""
