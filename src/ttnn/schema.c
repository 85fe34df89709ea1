/* Parses schemas. They are our own text, so a fault in one is a bug. */
#include "ttnn/schema.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static tw_arg parse_default(const char *text)
{
    if (strcmp(text, "None") == 0)
        return TW_NONE;
    if (strcmp(text, "True") == 0 || strcmp(text, "False") == 0)
        return TW_FLAG(text[0] == 'T');
    if (isalpha((unsigned char)text[0]))
        return TW_STRING(text);

    /* Not strtod, which follows the locale. */
    bool negative = text[0] == '-';
    char *end;
    int64_t digits = strtoll(text + negative, &end, 10);
    if (!*end)
        return TW_INT(negative ? -digits : digits);
    double scale = negative ? -1 : 1;
    for (end += *end == '.'; isdigit((unsigned char)*end); end++) {
        digits = digits * 10 + (*end - '0');
        scale *= 10;
    }
    if (*end == 'e')
        scale *= pow(10, -(double)strtol(end + 1, NULL, 10));
    return TW_FLOAT((double)digits / scale);
}

/* Ends `text` before the first `mark` and returns what followed it, or NULL. */
static char *cut(char *text, char mark)
{
    char *found = strchr(text, mark);
    if (!found)
        return NULL;
    *found = '\0';
    return found + 1;
}

static tw_param parse_param(char *text)
{
    char *name = cut(text, ' ');
    assert(name);
    const char *default_text = cut(name, '=');
    tw_param param = {.name = name, .aliases = cut(name, '|'), .has_default = default_text != NULL};
    param.takes_none = cut(text, '?') != NULL;
    param.is_list = cut(text, '[') != NULL;
    param.type = tw_param_type_find(text);
    assert(param.type);
    if (default_text)
        param.default_value = parse_default(default_text);
    return param;
}

tw_schema *tw_schema_parse(const char *name, const char *text)
{
    size_t most = 1, text_size = strlen(text) + 1;
    for (const char *c = text; *c; c++)
        most += *c == ',';
    tw_schema *schema = malloc(sizeof *schema + most * sizeof(tw_param) + text_size);
    if (!schema)
        return NULL;
    *schema = (tw_schema){.name = name, .text = text};

    bool by_position = true;
    for (char *rest = memcpy(&schema->params[most], text, text_size); rest && *rest;) {
        char *piece = rest + strspn(rest, " ");
        rest = cut(piece, ',');
        if (strcmp(piece, "*") == 0) {
            by_position = false;
            continue;
        }
        schema->params[schema->count++] = parse_param(piece);
        schema->positional_count += by_position;
    }
    return schema;
}
