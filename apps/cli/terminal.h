/* Keys from a terminal on standard input, and a line of text drawn on standard error. */
#ifndef SB_CLI_TERMINAL_H
#define SB_CLI_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

/* Other keys are their bytes. Arrows, Home, End and Backspace come as the control keys that do the same. */
enum {
    KEY_CLOSED = -1,
    KEY_UNKNOWN = 256,
    KEY_DELETE,
    KEY_WORD_LEFT,
    KEY_WORD_RIGHT,
    KEY_LINE_BREAK,
    KEY_TAB
};
#define KEY_CONTROL(letter) ((letter)&0x1f)

typedef struct terminal {
    struct termios saved;
    bool pasting, after_return;
    size_t cursor_row; /* below the prompt's */
} terminal;

/* Takes the terminal out of its line mode, until terminal_leave. */
bool terminal_enter(terminal *screen);
void terminal_leave(const terminal *screen);

/* Waits for a key. It is KEY_CLOSED at the end of the input, and once an interruption is pending. */
int terminal_key(terminal *screen);
bool terminal_has_input(void);

/* Draws a prompt and the text over their last drawing. */
void terminal_draw(terminal *screen, const char *text, size_t length, size_t cursor);
void terminal_clear(terminal *screen);

#endif
