#include "counting.h"

int main(void)
{
    clearenv();
    start_drawing();
    count(1000);
    return finish();
}
