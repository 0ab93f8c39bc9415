// A header of 0.1.0. It keeps the plug-ins that were written for it compiling.
#pragma once

#include "devices/api/message.h"
