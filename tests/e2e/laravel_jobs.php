<?php

// Loads Laravel, and declares an application's model and jobs.

declare(strict_types=1);

namespace {
    require 'Illuminate/autoload.php';
}

namespace App\Models {
    final class Customer extends \Illuminate\Database\Eloquent\Model
    {
    }
}

namespace App\Jobs {
    use App\Models\Customer;
    use Illuminate\Bus\{Batchable, Queueable};
    use Illuminate\Contracts\Queue\{ShouldBeEncrypted, ShouldQueue};
    use Illuminate\Foundation\Bus\Dispatchable;
    use Illuminate\Queue\{InteractsWithQueue, SerializesModels};

    enum Currency: string
    {
        case Euro = 'EUR';
    }

    final class Address
    {
        public function __construct(public string $city, private ?string $floor)
        {
        }
    }

    final class SendInvoice implements ShouldQueue
    {
        use Dispatchable, InteractsWithQueue, Queueable, SerializesModels;

        public string $note = 'Grüße, 世界 🎉 ";}';
        public Currency $currency = Currency::Euro;
        protected float $total = 19.99;
        private int $number = PHP_INT_MAX;
        /** @var array<string, mixed> */
        private array $details;

        public function __construct(public Customer $customer)
        {
            $this->details = [
                'lines' => [['sku' => 'a', 'gift' => true], []],
                'sparse' => [3 => 'c'],
                'address' => new Address('Zürich', null),
            ];
        }
    }

    final class Carry implements ShouldQueue
    {
        use Batchable, Dispatchable, Queueable;

        public function __construct(public mixed $value)
        {
        }
    }

    final class Confidential implements ShouldBeEncrypted, ShouldQueue
    {
        use Dispatchable, Queueable;
    }
}
