// The termcap interface, as far as libedit uses it.
#pragma once

int tgetent(char* entry, const char* terminal);
int tgetflag(const char* name);
int tgetnum(const char* name);
char* tgetstr(const char* name, char** area);
char* tgoto(const char* format, int column, int row);
int tputs(const char* text, int lines, int (*put)(int));
