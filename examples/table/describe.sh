#!/bin/sh
# Each cell arrives as one argument, whatever it holds.
printf "sample %s (%s), seed %s\n" "$1" "$2" "$3"
