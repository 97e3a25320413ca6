from mrc_lab.cli import main

main()
