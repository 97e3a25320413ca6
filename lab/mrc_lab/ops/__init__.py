"""What an operator does to a running lab, or to the machine before there is one."""
