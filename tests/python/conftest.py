import signal

# A job that a shell starts in the background ignores Ctrl-C, and so would the programs that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
