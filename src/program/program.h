/* The inside of a program. */
#ifndef TW_PROGRAM_PROGRAM_H
#define TW_PROGRAM_PROGRAM_H

#include "graph/host_plan.h"
#include "program/card_plan.h"
#include "program/file/listing.h"
#include "program/file/loaded.h"

struct tw_program {
    tw_graph *graph;
    tw_card_plan *card;
    tw_host_plan host;
    tw_listing listing;
    tw_dtype data_format; /* TW_DTYPE_NONE if the graph keeps its own dtypes */
    tw_loaded_file *file; /* NULL unless the program was loaded */
};

#endif
