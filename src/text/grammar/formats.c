/* Each expression matches the usual spellings of its format, and nothing that is invalid. */
#include "base/sizes.h"
#include "text/grammar/pattern.h"

#define LEAP_YEAR "([1-9]\\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)"
#define MONTH_AND_DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "([1-9]\\d{3}-" MONTH_AND_DAY "|" LEAP_YEAR "-02-29)"
#define HOUR_AND_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_AND_MINUTE ":[0-5]\\d(\\.\\d{1,6})?(Z|[+-]" HOUR_AND_MINUTE ")"
#define AMOUNT "\\d{1,4}"
#define CLOCK_DURATION "T(" AMOUNT "H(" AMOUNT "M(" AMOUNT "S)?)?|" AMOUNT "M(" AMOUNT "S)?|" AMOUNT "S)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS "(" GROUP "(:" GROUP "){0,2})?"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define LABEL "[a-zA-Z0-9]{1,20}(-[a-zA-Z0-9]{1,20}){0,2}"
#define DOMAIN_NAME "(" LABEL "\\.){1,3}[a-zA-Z]{2,20}"
#define URI_TEXT "([\\w.~!$&'()*+,;=:@/?-]|%" HEX HEX ")*"

const char *sb_format_pattern(const char *format) {
    static const char *const patterns[][2] = {
        {"date", "^" DATE "$"},
        {"time", "^" TIME "$"},
        {"date-time", "^" DATE "T" TIME "$"},
        {"duration", "^P(" AMOUNT "[YMWD]|(" AMOUNT "D)?" CLOCK_DURATION ")$"},
        {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
        {"uuid4", "^" HEX "{8}-" HEX "{4}-4" HEX "{3}-[89ab]" HEX "{3}-" HEX "{12}$"},
        {"email", "^\\w{1,20}([.+-]\\w{1,20}){0,2}@" DOMAIN_NAME "$"},
        {"hostname", "^(" LABEL "|" DOMAIN_NAME ")$"},
        {"uri", "^https?://(localhost|" DOMAIN_NAME ")(:[1-9]\\d{0,3})?(/" URI_TEXT "(#" URI_TEXT ")?)?$"},
        {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
        {"ipv6", "^(" GROUP "(:" GROUP "){7}|" GROUPS "::" GROUPS ")$"},
    };
    for (size_t i = 0; i < SB_COUNT(patterns); i++)
        if (strcmp(format, patterns[i][0]) == 0)
            return patterns[i][1];
    return NULL;
}
