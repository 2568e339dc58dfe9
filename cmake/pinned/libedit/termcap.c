// Describes every terminal as ECMA-48 does. ncurses would need the terminfo database, which each
// distribution keeps in another place and most containers lack.
#include "termcap.h"

#include <stdio.h>
#include <string.h>

// Only what a VT102 has, and the cursor keys, which libedit also binds in their other spellings.
static const char* const kStrings[][2] = {
    {"bl", "\a"},      {"cd", "\33[J"},   {"ce", "\33[K"},  {"cl", "\33[H\33[J"}, {"dc", "\33[P"},
    {"ho", "\33[H"},   {"nd", "\33[C"},   {"up", "\33[A"},  {"DC", "\33[%dP"},    {"LE", "\33[%dD"},
    {"RI", "\33[%dC"}, {"UP", "\33[%dA"}, {"ku", "\33[A"},  {"kd", "\33[B"},      {"kr", "\33[C"},
    {"kl", "\33[D"},   {"kh", "\33[1~"},  {"@7", "\33[4~"}, {"kD", "\33[3~"},
};

static int is_dumb;

int tgetent(char* entry, const char* terminal) {
  (void)entry;
  is_dumb = strcmp(terminal, "dumb") == 0;
  return 1;
}

// Lines wrap by themselves, and only when a character follows the last column.
int tgetflag(const char* name) {
  return strcmp(name, "am") == 0 || (!is_dumb && strcmp(name, "xn") == 0);
}

// libedit asks the terminal itself for its size.
int tgetnum(const char* name) {
  (void)name;
  return -1;
}

char* tgetstr(const char* name, char** area) {
  (void)area;
  for (size_t at = 0; !is_dumb && at < sizeof kStrings / sizeof *kStrings; ++at) {
    if (strcmp(name, kStrings[at][0]) == 0) return (char*)kStrings[at][1];
  }
  return NULL;
}

char* tgoto(const char* format, int column, int row) {
  static char text[32];
  (void)column;
  snprintf(text, sizeof text, format, row);
  return text;
}

int tputs(const char* text, int lines, int (*put)(int)) {
  (void)lines;
  while (*text != '\0') put(*text++);
  return 0;
}
