// The date and time of day.
#pragma once

#include <ctime>

namespace isotone {

// Now, in the system's time zone. Unlike std::localtime, it is safe from many threads.
std::tm local_time();

}  // namespace isotone
