"""English forms that no stemmer can trace to their word. Questions say "did she buy", and answers "bought"."""

_FORMS = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children, choose chose chosen, come came, draw drew drawn, drink drank drunk, drive drove driven,
eat ate eaten, feel felt, fight fought, find found, fly flew flown, forget forgot forgotten, get got gotten,
give gave given, go went gone, grow grew grown, hear heard, hold held, keep kept, know knew known, learn learnt,
leave left, lend lent, lose lost, make made, man men, meet met, pay paid, ride rode ridden, run ran, say said,
see saw seen, sell sold, send sent, sing sang sung, sleep slept, speak spoke spoken, spend spent,
steal stole stolen, swim swam, take took taken, teach taught, tell told, think thought, throw threw thrown,
wake woke, wear wore worn, win won, woman women, write wrote written
"""
BASE_FORMS = {form: base for base, *forms in map(str.split, _FORMS.split(",")) for form in forms}
