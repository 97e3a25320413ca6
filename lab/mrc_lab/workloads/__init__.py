"""What a scenario asks hosts to do, written once for every engine and every transport."""
