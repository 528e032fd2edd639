// options MODEL.tsm: prints the device that each way of keeping options opens.
#include <tensmith.hpp>

#include <iostream>

int main(int, char **words) {
    const auto value = tensmith::Options().device("cpu").threads(1);
    const auto &reference = tensmith::Options().no_cache().device("cpu");
    tensmith::Options changed;
    changed.threads(1).device("cpu");

    std::cout << tensmith::Model(words[1], value).device() << ' ' << tensmith::Model(words[1], reference).device()
              << ' ' << tensmith::Model(words[1], changed).device() << '\n';
}
