from btb_suite._cli import main

main()
