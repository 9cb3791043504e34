#pragma once

#define OPSCOPE_VERSION "0.1.0"
