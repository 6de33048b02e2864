from .plan import Plan as Plan
from .plan import plan_run as plan_run
from .resources import checked_plan as checked_plan
from .resources import encoding_cost as encoding_cost
