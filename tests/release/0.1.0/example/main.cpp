#include "tools/starling.h"

void add_cautious(starling::Catalog& catalog);

int main(int argc, char** argv) { return starling::starling_main(argc, argv, add_cautious); }
