data:
  column_kinds:
    budget: numeric-point
    funded: boolean
    method: categorical
    months: numeric
    skills: tags
    started: time
    title: text
model:
  column_bounds:
    budget:
    - 0
    - 9000
    months:
    - 0
    - 60
    started:
    - '2015-01-01'
    - '2025-01-01'
