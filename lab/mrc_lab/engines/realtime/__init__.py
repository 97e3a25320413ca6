"""Labs made of real processes, joined by veth pairs."""
