/* Which of a sum matrix's elements a thread holds is the driver's secret. Loading one whose elements are
 * their own places, row * N + column, reveals it. */
shared SUM place_numbers[M * N];
uint element_places[ELEMENTS];

void find_element_places() {
    for (uint i = THREAD; i < M * N; i += gl_WorkGroupSize.x)
        place_numbers[i] = SUM(i);
    barrier();
    SumMatrix places;
    coopMatLoad(places, place_numbers, 0, N, BY_ROWS);
    UNROLLED for (uint i = 0; i < ELEMENTS; i++)
        element_places[i] = uint(places[i]);
}
