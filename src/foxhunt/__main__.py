from foxhunt.cli import main

main()
