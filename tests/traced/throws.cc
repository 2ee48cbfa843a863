// An exception that unwinds several frames, each with a destructor to run.
#include <cstdio>
#include <stdexcept>
#include <string>

static int descend(int depth)
{
    std::string name(40, 'x');
    if (depth == 0)
        throw std::runtime_error("thrown");
    return descend(depth - 1) + 1;
}

int main()
{
    try {
        return descend(5);
    } catch (const std::exception &error) {
        std::puts(error.what());
        return 4;
    }
}
