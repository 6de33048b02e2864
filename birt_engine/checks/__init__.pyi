from .machine import MachineReport as MachineReport
from .machine import check_machine as check_machine
from .method import check_method as check_method
