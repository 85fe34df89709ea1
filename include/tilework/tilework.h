/* The whole public API. */
#ifndef TILEWORK_H
#define TILEWORK_H

#include "tilework/args.h"
#include "tilework/base.h"
#include "tilework/device.h"
#include "tilework/graph.h"
#include "tilework/mesh.h"
#include "tilework/metal.h"
#include "tilework/program.h"
#include "tilework/spec.h"
#include "tilework/ttnn.h"
#include "tilework/types.h"

#endif
