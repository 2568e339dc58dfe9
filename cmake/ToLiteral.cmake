# `cmake -DFILE=X -P ToLiteral.cmake` writes X.inc, a string literal with the bytes of X. Compilers
# read that many times faster than a list of numbers.
file(READ ${FILE} digits HEX)
string(REGEX REPLACE ".." "\\\\x\\0" escapes "${digits}")
file(WRITE ${FILE}.inc "\"${escapes}\"\n")
