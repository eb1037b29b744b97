from _boxkiln_command import main

main()
